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
# Every pip command below takes these versions, so that a rebuilt image gives the same scores.
COPY deploy/constraints.txt /etc/suremark/constraints.txt
ENV PIP_CONSTRAINT=/etc/suremark/constraints.txt
# What `augmentation: alp` needs. spaCy fetches its parser from GitHub; --build-arg ALP= leaves all of this out.
ARG ALP=yes
RUN if [ -n "$ALP" ]; then \
        apt-get update && apt-get install -y --no-install-recommends wordnet-base && rm -rf /var/lib/apt/lists/* \
        && pip install nltk spacy && python -m spacy download --direct en_core_web_sm-3.8.0; \
    fi
# Backbones are built in, for a cluster with no internet: by default each kind's default, at its pinned commit. To build
# in others, give --build-arg BACKBONES="NAME@REVISION ...", as `suremark models show` prints them.
# The safety screen's encoders are always built in.
ENV HF_HOME=/backbones
RUN install -d -o 1000 -g 1000 /backbones

FROM common AS cpu
# The index of PyTorch's CPU-only wheels, which save several gigabytes. Without it, the usual wheels are taken.
# That index may lack the pinned versions of torch's dependencies, so the second command installs those.
ARG TORCH_INDEX
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision && pip install /wheel/*.whl
ENV SUREMARK_DEVICE=cpu
USER 1000
ARG BACKBONES
RUN suremark download $BACKBONES

# torch's wheels bring their own CUDA 13 libraries, and the node brings the driver, of version 580 or later.
FROM common AS gpu
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install /wheel/*.whl
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# torch would otherwise build some GPU kernels on first use, with a C compiler that this image lacks.
ENV TORCH_DISABLE_NATIVE_JIT=1
USER 1000
ARG BACKBONES
RUN suremark download $BACKBONES
