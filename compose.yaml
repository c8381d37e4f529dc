# `docker compose up` learns and validates a controller, and leaves the results in ./runs.
services:
  foamrl:
    build:
      context: .
      args:
        BASE: ${FOAMRL_BASE:-python:3.14-slim-bookworm}
        TORCH_INDEX: ${FOAMRL_TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
    image: foamrl
    # conda-forge builds OpenFOAM for x86-64 alone, so other machines emulate it.
    platform: linux/amd64
    pull_policy: build
    command: run "${FOAMRL_EXPERIMENT:-cylinder}" ${FOAMRL_OPTIONS:-}
    # Only for the entrypoint to become the owner of this folder.
    user: root
    environment:
      FOAMRL_CACHE: /work/runs/.cache
    volumes:
      - .:/work:ro
      - ./runs:/work/runs
    network_mode: none
    stop_grace_period: 30s
