"""Cut the link between a live sender and its receiver for a while, and report what follows.

    unshare -rn python tests/cut_cable.py SECONDS [--dead-link-s S] [--channels N]

It switches the loopback device off and on, so it refuses to run outside a network namespace of
its own. It prints JSON.
"""

import argparse
import fcntl
import json
import socket
import struct
import sys
import time

import numpy as np
import zmq

from modetrack_sources import publisher, wire

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PATIENCE_S = 150  # TCP's longest pause between two tries is 120 s


def plug(*, is_in):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP * is_in))


def cut(seconds, channels):
    plug(is_in=True)
    receiver = zmq.Context.instance().socket(zmq.SUB)
    receiver.linger = 0
    receiver.subscribe("")
    receiver.bind("tcp://127.0.0.1:0")
    connections = receiver.get_monitor_socket(zmq.EVENT_ACCEPTED)
    endpoint, indexes = receiver.last_endpoint.decode(), []
    names = [f"a{n}" for n in range(channels)]
    sender = publisher.Publisher("s", rate_hz=100, channels=names, endpoint=endpoint)

    def send_for(most_s, *, until_heard=False):
        """Returns how long it took."""
        began_s, due = time.monotonic(), sender.offered_samples
        while time.monotonic() - began_s < most_s:
            sender.send(np.zeros((10, channels)))
            time.sleep(0.1)
            while receiver.poll(0):
                indexes.append(wire.decode(receiver.recv_multipart()).block.index)
            if until_heard and indexes and indexes[-1] >= due:
                break
        return time.monotonic() - began_s

    send_for(PATIENCE_S, until_heard=True)
    first = indexes[0]
    plug(is_in=False)
    send_for(seconds)
    plug(is_in=True)
    back_s, count = send_for(PATIENCE_S, until_heard=True), 0
    while connections.poll(0):
        count += bool(connections.recv_multipart())
    lost_s = (indexes[-1] + 10 - first - 10 * len(set(indexes))) / 100
    news = list(dict.fromkeys(indexes))
    return {
        "back_after_s": round(back_s, 1),
        "lost_s": lost_s,
        "in_order": news == sorted(news),
        "connections": count,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seconds", type=float)
    parser.add_argument("--dead-link-s", type=float, default=publisher.DEAD_LINK_S)
    parser.add_argument("--channels", type=int, default=1)
    arguments = parser.parse_args()
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        if probe.connect_ex(("127.0.0.1", 9)) == 0:  # in a new namespace, loopback is off
            sys.exit("The loopback device is in use. Run this under `unshare -rn`.")
    publisher.DEAD_LINK_S = arguments.dead_link_s
    print(json.dumps(cut(arguments.seconds, arguments.channels)))


if __name__ == "__main__":
    main()
