"""Metrics. Media measures, and api adds up and serves what it has measured."""
