"""Tell a mode from a machine's tone, whose amplitude is steady, and from another mode's trace."""

from modetrack.tracking.filtering import SURE
from modetrack.tracking.track import Role, Track

# The relative variance of the power: of a tone, of a young mode, and of a tone that was a mode.
STEADY, LIVELY, STIRRED = 0.02, 0.04, 0.3
TONE_CYCLES, YOUNG = 150, 100  # the latter in samples
PROVEN_CYCLES = 600  # a mode that has lived so long is given three times as long to stir
MATURE_CYCLES, PROBATION_CYCLES, CROWDED = 1200, 300, 10  # the last multiplies the others
DECAYING = 4.0  # standard deviations
PLAIN_SNR, PLAIN_EVIDENCE = 15.0, 100.0
SHADOW, SHADOW_SAMPLES = 2.0, 512  # the ratio of amplitudes, and the past that counts


def is_steady(track: Track, period: float) -> bool:
    swell, noise, cycles = _swell(track, period)
    proven = track.identity and track.state["position"] - track.born > PROVEN_CYCLES * period
    return swell < STEADY and noise < 0.1 and cycles > TONE_CYCLES * (3 if proven else 1)


def is_audible(track: Track) -> bool:
    """Whether it stands above the noise, even where the noise's colour favours its frequency."""
    loop = track.state["loop"]
    whiteness = abs(loop["gain"]) ** 2 * loop["noise"] / (loop["whitened"] + 1e-300)
    return bool(track.state["snr"] * min(whiteness, 1) > SURE)


def is_lively(track: Track, period: float) -> bool:
    swell, _, cycles = _swell(track, period)
    young = track.state["loop"]["seen"] < YOUNG
    if track.role is not Role.TONE and cycles > TONE_CYCLES:  # it has had its chance to be one
        return swell > 2 * LIVELY
    if track.role is Role.TONE or not (young or track.damping > 2 * track.damping_deviation):
        return swell > STIRRED
    damped = young and track.damping > 0.005 + track.damping_deviation
    return damped or swell > LIVELY * min(1 + cycles / 12, 4)


def has_served(track: Track, period: float, known_since: float, *, crowded: bool) -> bool:
    """The longer other modes have been known, the longer a new one must behave like one.

    One that is `crowded` by a known mode is likelier that mode, seen through a changed sensor.
    """
    lateness = max(track.born - known_since, 0) / period / MATURE_CYCLES
    age = (track.state["position"] - track.born) / period
    if crowded and age < min(lateness / CROWDED, 1.0) ** 2 * CROWDED * PROBATION_CYCLES:
        return False
    if rings_down(track) and not track.suspect:
        return True
    share = min(lateness, 1.0) ** 2
    swell, _, cycles = _swell(track, period)
    return cycles > share * PROBATION_CYCLES and (swell > share * STIRRED or share < 0.1)


def is_plain(track: Track) -> bool:
    """It rings more clearly than coloured noise can. A decay this clean defeats Capon's test."""
    snr = max(track.state["snr"], track.state["usual_snr"])
    return bool(snr > PLAIN_SNR and track.state["evidence"] > PLAIN_EVIDENCE)


def rings_down(track: Track) -> bool:
    """Its damping is known sooner than a random load could show it. It will soon be gone."""
    return is_plain(track) and track.damping > DECAYING * track.damping_deviation


def is_shadow(track: Track, modes: list[Track], now: int) -> bool:
    """A mode that moves changes its shape too, and leaves a weak trace along its path."""
    for mode in modes:
        if mode.state["amplitude"] > SHADOW * track.state["amplitude"]:
            low, high = mode.extent(now - (SHADOW_SAMPLES << track.level))
            width = mode.deviation + abs(mode.damping)
            if high - low > 2.5 * width and low - width < track.value < high + width:
                return True
    return False


def _swell(track: Track, period: float) -> tuple[float, float, float]:
    """The power's relative variance, which a random load makes 1; noise's share; the cycles."""
    loop = track.state["loop"]
    power = float(loop["level"]) + 1e-150
    noise = min(float(loop["noise"]), power) / (1 - float(loop["memory"]) ** 2) / power
    swell = float(loop["swell"]) / power**2 - 1 - min(2 * noise, 0.5)
    return swell, noise, float(loop["swell_samples"]) * 2**track.level / period
