# check=skip=FromPlatformFlagConstDisallowed

# Any Debian or Ubuntu whose python3 is 3.14, with venv.
ARG BASE=python:3.14-slim-bookworm
# conda-forge builds OpenFOAM for x86-64 alone, so other machines emulate it.
FROM --platform=linux/amd64 ${BASE}

# Files that uid 1000 writes belong to the first user of most hosts. Ubuntu has a user of its own with that id.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates passwd util-linux \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -c 'import sys; sys.version_info >= (3, 14) or sys.exit("The base needs Python 3.14.")' \
    && python3 -m venv /opt/foamrl/venv \
    && groupadd --non-unique --gid 1000 foamrl \
    && useradd --non-unique --uid 1000 --gid foamrl --create-home foamrl
ENV PATH=/opt/foamrl/venv/bin:$PATH FOAMRL_TOOLS=/opt/foamrl/tools PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1

# For CUDA, name an index that has a CUDA build of torch.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /opt/foamrl/source/
# PyTorch's index has few other packages, in few versions, so all but torch itself come from PyPI.
RUN pip install --constraint /opt/foamrl/source/constraints.txt --no-deps --index-url "$TORCH_INDEX" torch \
    && pip install --constraint /opt/foamrl/source/constraints.txt torch

COPY . /opt/foamrl/source/
# `chmod -R` would copy all of torch into this layer.
RUN pip install --constraint /opt/foamrl/source/constraints.txt /opt/foamrl/source \
    && FOAMRL_CACHE=/tmp/cache foamrl doctor --install \
    && rm -rf /tmp/cache \
    && find /opt/foamrl ! -type l \( ! -perm -o+r -o -perm -u+x ! -perm -o+x \) -exec chmod a+rX {} + \
    && install -m 755 /opt/foamrl/source/docker/entrypoint /usr/local/bin/ \
    && install -d -o foamrl -g foamrl /work

USER foamrl
WORKDIR /work
ENTRYPOINT ["entrypoint"]
CMD ["run", "cylinder"]
