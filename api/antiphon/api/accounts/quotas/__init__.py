"""Quotas of projects and keys, which hold across gateways."""
