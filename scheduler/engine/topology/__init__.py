"""Capacity estimates and topology domains for gangs."""
