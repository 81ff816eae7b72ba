"""A simulated API server. tests/simulation/test_contract.py compares it with the real one."""
