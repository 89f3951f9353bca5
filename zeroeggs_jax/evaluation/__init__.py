"""Metrics, loss studies and their reports. They know no model: a system hands them clips."""
