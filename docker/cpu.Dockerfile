# From the repository's root: docker build -f docker/cpu.Dockerfile -t dreamer-tf:cpu .
FROM debian:12.15-slim

# OSMesa renders dm-control without a display. KubeRay's probes use wget.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates libosmesa6 python3-venv wget \
 && rm -rf /var/lib/apt/lists/*

COPY setup.py pyproject.toml constraints.txt configs.yaml README.md LICENSE /src/
COPY dreamer /src/dreamer
RUN python3 -m venv /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir -c /src/constraints.txt '/src[ray]' \
 && useradd --create-home --uid 1000 dreamer \
 && install -d -o dreamer /runs

ENV PATH=/opt/venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0
USER 1000
VOLUME /runs
WORKDIR /runs
CMD ["dreamer-train", "--help"]
