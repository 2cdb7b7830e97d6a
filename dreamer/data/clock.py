"""The steps between a table's times, and the hours that daylight saving adds to them or takes away."""

import numpy as np
import pandas as pd

UNEVEN, GAP = (
    0.1,
    1.5,
)  # A step is uneven if it differs from the usual one by this share, and a gap beyond this multiple.
HOUR, DAY = 3600, 86_400
# One zone for each widespread rule of when the clocks change.
ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "Australia/Sydney", "Pacific/Auckland"),
    *("America/Santiago", "Asia/Jerusalem", "Africa/Cairo"),
)


def steps_between(times: np.ndarray, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The order of the rows, the time from each to the next or NaN at an episode's end, and the usual step."""
    order = np.lexsort((times, episodes))
    steps = np.where(np.diff(episodes[order]), np.nan, np.diff(times[order]))
    positive = steps[steps > 0]
    return order, steps, float(np.quantile(positive, 0.5, method="lower")) if len(positive) else 0.0


def irregular_steps(times: np.ndarray, episodes: np.ndarray) -> int:
    _, steps, usual = steps_between(times, episodes)
    return int(np.sum(np.abs(steps - usual) > UNEVEN * usual))


def in_zone(times: np.ndarray, episodes: np.ndarray, zone: str) -> np.ndarray:
    """Clock times as seconds since 1970, or NaN for those that the zone skips.

    In the hour that comes twice, a row is of the second pass if an earlier row has reached its time.
    """
    clock = pd.DatetimeIndex(np.rint(times * 1e6).astype(np.int64).view("M8[us]"))

    def localized(rows: np.ndarray | slice, summer: bool) -> np.ndarray:
        found = clock[rows].tz_localize(zone, ambiguous=np.full(len(clock[rows]), summer), nonexistent="NaT")
        return np.where(found.isna(), np.nan, found.asi8 / 1e6)

    summer, winter = localized(slice(None), True), localized(slice(None), False)
    twice = np.flatnonzero(summer < winter)
    night = [episodes[twice], times[twice] // DAY]
    reached = pd.Series(times[twice]).groupby(night).cummax().groupby(night).shift()
    second = twice[times[twice] <= reached.to_numpy()]
    summer[second] = winter[second]
    return summer


def without_daylight_saving(times: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """Clock times of an unknown zone. If they jump where some zone's clocks do, they are taken to be that zone's."""
    order, steps, usual = steps_between(times, episodes)
    irregular = np.abs(steps - usual) > UNEVEN * usual
    days = np.unique(times[order[:-1][irregular & (steps < usual + 2 * HOUR)]] // DAY)
    best, fewest = times, int(irregular.sum()) + 1  # A logger may skip the hour in spring, and not repeat it in autumn.
    del order, steps
    for zone in ZONES if len(days) else ():
        before, after = (pd.to_datetime(days + shift, unit="D", utc=True).tz_convert(zone) for shift in (-1, 2))
        if (after.tz_localize(None) - before.tz_localize(None) != pd.Timedelta(days=3)).any():
            seconds = in_zone(times, episodes, zone)
            if not np.isnan(seconds).any() and (count := irregular_steps(seconds, episodes)) < fewest:
                best, fewest = seconds, count
    return best
