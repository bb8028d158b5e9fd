"""Chooses a storage format and a schedule for a workload, and makes a `Plan`. It needs no device.

`planner` is the way in. Each `*_schedules` module is a family of schedules that it chooses from.
"""
