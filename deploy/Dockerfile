# From the repository's root:
#   docker build -f deploy/Dockerfile -t suremark:gpu .
#   docker build -f deploy/Dockerfile -t suremark:cpu --target cpu --build-arg TORCH_INDEX=... .
FROM python:3.11-slim-bookworm AS base
# KubeRay's probes need bash and wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
# Without a bootstrap file in its home, Ray's head probes cloud metadata addresses.
RUN useradd --create-home --uid 1000 suremark && echo '{}' > /home/suremark/ray_bootstrap_config.yaml
ENV PIP_NO_CACHE_DIR=1 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 HF_HUB_DISABLE_TELEMETRY=1
WORKDIR /home/suremark
CMD ["suremark", "--help"]

FROM base AS wheel
COPY pyproject.toml README.md LICENSE /source/
COPY suremark /source/suremark
COPY cli /source/cli
COPY services /source/services
COPY training /source/training
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base AS common
# Backbones are built in, for a cluster with no internet: by default each kind's default, at its pinned commit. To build
# in others, give --build-arg BACKBONES="NAME@REVISION ...", as `suremark models show` prints them.
# The safety screen's encoders are always built in.
ENV HF_HOME=/backbones
RUN install -d -o 1000 -g 1000 /backbones

FROM common AS cpu
# The index of PyTorch's CPU-only wheels, which save several gigabytes. Without it, the usual wheels are taken.
ARG TORCH_INDEX
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision && pip install /wheel/*.whl "ray==2.61.0"
ENV SUREMARK_DEVICE=cpu
USER 1000
ARG BACKBONES
RUN suremark download $BACKBONES

# torch's wheels bring their own CUDA libraries, and the node brings the driver.
FROM common AS gpu
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install /wheel/*.whl "ray==2.61.0"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
ARG BACKBONES
RUN suremark download $BACKBONES
