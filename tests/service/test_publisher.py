import json
import subprocess
import sys
import threading

import numpy as np
import pytest
import zmq

from daemon_process import wait_for
from modetrack_sources import InputError, Publisher, wire
from support import ROOT, in_namespace


@pytest.fixture
def receiver():
    """A plain SUB. It answers a sender only while a thread is inside one of its calls."""
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger, socket.rcvhwm, socket.rcvtimeo = 0, 1, 60_000
        socket.subscribe("samples/")
        socket.bind("tcp://127.0.0.1:0")
        yield socket


def publisher(receiver, **options):
    made = []
    options = {"rate_hz": 100, "channels": ["a", "b"], "timeout_s": 60} | options
    endpoint = receiver.last_endpoint.decode()
    threading.Thread(
        target=lambda: made.append(Publisher("s", endpoint=endpoint, **options))
    ).start()
    wait_for(lambda: receiver.poll(10) or made)
    return made[0]


def received(receiver):
    messages = [wire.decode(receiver.recv_multipart())]
    while not messages[-1].end:
        messages.append(wire.decode(receiver.recv_multipart()))
    return [message.block for message in messages[:-1]]


def test_arrays_are_numbered_and_a_skip_leaves_a_gap(receiver):
    with publisher(receiver, units=["g", "g"], lossless=True) as sender:
        sender.send(np.ones((3, 2), np.int16), time_s=1.8e9)
        sender.send([4, 5])
        sender.skip(10)
        sender.send(np.zeros((2, 2)))
    blocks = received(receiver)
    assert [(b.index, len(b.samples), b.time_s) for b in blocks] == [
        (0, 3, 1.8e9),
        (3, 1, None),
        (14, 2, None),
    ]


def test_a_lossless_sender_delivers_an_array_far_larger_than_any_queue(receiver):
    samples, sender = np.arange(4e6).reshape(-1, 2), publisher(receiver, lossless=True)
    thread = threading.Thread(target=lambda: (sender.send(samples), sender.close()))
    thread.start()
    assert np.array_equal(np.concatenate([b.samples for b in received(receiver)]), samples)
    thread.join()


def test_a_live_sender_never_blocks_and_counts_what_it_drops(receiver):
    sender = publisher(receiver)
    wait_for(lambda: sender.send([0, 0]) or receiver.poll(10))
    before = sender.dropped_samples
    for _ in range(5000):
        sender.send(np.zeros((500, 2)))
    arrived = 0
    while arrived < 5000 * 500 - (sender.dropped_samples - before):
        arrived += 500 * (len(wire.decode(receiver.recv_multipart()).block.samples) == 500)
    assert sender.dropped_samples > before
    assert not receiver.poll(50)
    sender.close()


def test_a_lossless_sender_says_when_there_is_no_daemon(tmp_path):
    with pytest.raises(ConnectionError, match="No daemon answered"):
        Publisher(
            "s",
            rate_hz=1,
            channels=["a"],
            endpoint=f"ipc://{tmp_path}/e",
            lossless=True,
            timeout_s=0.1,
        )


def test_a_lossless_sender_says_when_the_daemon_goes_away(receiver):
    sender = publisher(receiver, lossless=True)
    receiver.close()
    with pytest.raises(ConnectionError, match="went away"), sender:
        wait_for(lambda: sender.send([0, 0]))


def test_a_transposed_array_is_refused(receiver):
    with publisher(receiver) as sender, pytest.raises(InputError, match=r"\(time, 2\)"):
        sender.send(np.zeros((2, 100)))


@pytest.mark.parametrize(
    "wrong", [{"stream": "a/b"}, {"rate_hz": 0}, {"channels": "ab"}, {"channels": ["a", "a"]}]
)
def test_what_the_daemon_would_refuse_is_refused_before_sending(wrong, tmp_path):
    sound = {"stream": "s", "rate_hz": 1, "channels": ["a"], "endpoint": f"ipc://{tmp_path}/e"}
    with pytest.raises(InputError):
        Publisher(**sound | wrong)


def test_a_live_sender_gives_up_a_cut_link_connects_anew_and_loses_nothing():
    """The old connection would wait out TCP's longest pause, which is two minutes."""
    command = [sys.executable, ROOT / "tests/cut_cable.py", "2.5", "--dead-link-s", "0.5"]
    done = subprocess.run([*in_namespace("-rn", 'exec "$@"'), *command], stdout=subprocess.PIPE)
    found = json.loads(done.stdout)
    assert (found["connections"], found["lost_s"], found["in_order"]) == (2, 0, True)
