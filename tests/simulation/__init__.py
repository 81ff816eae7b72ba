"""Two whole replicas of Berth on a virtual clock, with injected faults, judged by the chaos checker."""
