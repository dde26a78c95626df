# Two targets: `triton`, and `full` (the default) with the CUDA, HIP, OpenMP and MLIR compilers as well.
# BASE must be Debian 12 or later, or Ubuntu 24.04 or later, on x86-64. See docs/container.md.
ARG BASE=docker.io/library/debian:12-slim

# The large layers come before the source, so that they outlast its changes.
FROM ${BASE} AS libraries
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        binutils ca-certificates git python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/perf-sarif \
    && install -d -m 1777 /cache
ENV PATH=/opt/perf-sarif/bin:$PATH XDG_CACHE_HOME=/cache
COPY container/triton.txt /opt/pins/
RUN pip install --no-cache-dir --requirement /opt/pins/triton.txt
WORKDIR /src
ENTRYPOINT ["perf-sarif"]
CMD ["scan"]

FROM libraries AS triton
COPY . /opt/source
RUN pip install --no-cache-dir /opt/source

FROM libraries AS full
ENV PERF_SARIF_TOOLCHAINS=/opt/toolchains
COPY scripts/install-toolchains.sh container/cuda.txt /opt/pins/
RUN DEBIAN_FRONTEND=noninteractive bash /opt/pins/install-toolchains.sh \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir --requirement /opt/pins/cuda.txt
COPY . /opt/source
RUN pip install --no-cache-dir '/opt/source[cuda]'
