"""Read-only queries over a cluster cache: gangs, quotas, devices, pools and filter rejections. No I/O."""
