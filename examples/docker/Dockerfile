# A sandbox with Docker running. Build it with:
#
#   yurt template build docker examples/docker --memory-mb 1024 --allow '*'
ARG BASE=yurt/base
FROM $BASE

# With kmod, Docker can load the modules that the kernel would not ask for by itself.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends docker.io kmod \
    && rm -rf /var/lib/apt/lists/* \
    && usermod -aG docker user

CMD ["dockerd"]
HEALTHCHECK CMD docker version
