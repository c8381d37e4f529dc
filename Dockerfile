# Any Debian or Ubuntu with Python 3.11 or later in its packages.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/foamrl/venv \
    && useradd --create-home --uid 1000 foamrl
ENV PATH=/opt/foamrl/venv/bin:$PATH FOAMRL_TOOLS=/opt/foamrl/tools PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1

# For CUDA, name an index that has a CUDA build of torch.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /opt/foamrl/source/
RUN pip install --constraint /opt/foamrl/source/constraints.txt --index-url "$TORCH_INDEX" torch

COPY . /opt/foamrl/source/
RUN pip install --constraint /opt/foamrl/source/constraints.txt /opt/foamrl/source \
    && FOAMRL_CACHE=/tmp/cache foamrl doctor --install \
    && rm -rf /tmp/cache \
    && chmod -R a+rX /opt/foamrl \
    && install -m 755 /opt/foamrl/source/docker/entrypoint /usr/local/bin/ \
    && install -d -o foamrl /work

USER foamrl
WORKDIR /work
ENTRYPOINT ["entrypoint"]
CMD ["run", "cylinder"]
