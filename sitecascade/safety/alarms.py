"""Debouncing, which gives one event for each episode of a flickering condition."""

from collections.abc import Collection, Hashable

from sitecascade.safety.config import MONITOR_CONFIG as CONFIG


class Alarms[Key: Hashable]:
    """Each alarm is raised once, and can be raised again only after it has cleared."""

    def __init__(self) -> None:
        self._trigger_times: dict[Key, float] = {}
        self._last_held_times: dict[Key, float] = {}

    @property
    def active(self) -> list[Key]:
        """The alarms that have been raised and have not cleared."""
        return list(self._last_held_times)

    def update(
        self, triggered: Collection[Key], held: Collection[Key], time: float, urgent: Collection[Key] = ()
    ) -> list[Key]:
        """Return the alarms that are raised at `time`.

        `triggered` meet the alarm's condition, and `held` the weaker one that keeps it active. An alarm is raised once
        it has been triggered for `raise_delay_seconds`, or immediately if it is `urgent`.
        """
        self._trigger_times = {key: self._trigger_times.get(key, time) for key in triggered}
        self._last_held_times = {
            key: time if key in held else last_time
            for key, last_time in self._last_held_times.items()
            if key in held or time - last_time < CONFIG.clear_delay_seconds
        }
        raised = [
            key
            for key, trigger_time in self._trigger_times.items()
            if key not in self._last_held_times
            and (time - trigger_time >= CONFIG.raise_delay_seconds - 1e-6 or key in urgent)
        ]
        self._last_held_times.update(dict.fromkeys(raised, time))
        return raised
