# For scripts/test-compose: Podman's default limits are above what a sandbox may grant.
services:
  foamrl:
    pull_policy: never
    ulimits:
      nofile: 4096
      nproc: 4096
