"""Renders explanations, cluster status and simulation results as text and JSON."""
