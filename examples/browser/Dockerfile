# A sandbox with headless Chromium:
#
#   yurt template build browser examples/browser --memory-mb 2048 --allow '*'
#   yurt run -t browser --allow example.com -- screenshot https://example.com >page.png
ARG BASE=yurt/base
FROM $BASE

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends chromium libnss3-tools fonts-liberation \
    && rm -rf /var/lib/apt/lists/*
COPY --chmod=755 screenshot.sh /usr/local/bin/screenshot

USER user
