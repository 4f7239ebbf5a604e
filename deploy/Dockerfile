# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t antiphon:0.1.0 .
#   docker build -f deploy/Dockerfile --target cuda -t antiphon:0.1.0-cuda .

FROM python:3.14-slim-trixie AS libraries
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON=/opt/antiphon UV_CONSTRAINT=/src/requirements.lock
WORKDIR /src
COPY pyproject.toml requirements.lock ./
RUN python -m pip install --no-cache-dir --constraint requirements.lock uv \
    && python -m venv --without-pip /opt/antiphon \
    && python -m uv pip install --requirements pyproject.toml

FROM libraries AS cuda-libraries
# torch's wheels carry CUDA itself. Only the driver comes from the host.
RUN python -m uv pip install --requirements pyproject.toml --extra native

FROM libraries AS program
COPY . .
RUN python -m uv pip install --no-deps --prefix /program .

FROM python:3.14-slim-trixie AS base
RUN useradd --uid 10001 --user-group --home-dir /cache antiphon \
    && install --directory --owner antiphon --group antiphon --mode 700 /data /cache
# Models are downloaded at the first start, into the home folder.
ENV PATH=/opt/antiphon/bin:$PATH ANTIPHON_DATA_DIR=/data HOME=/cache
WORKDIR /data
EXPOSE 8000/tcp 3478/udp
ENTRYPOINT ["antiphon"]
CMD ["serve", "--host", "0.0.0.0", "--udp-port", "3478"]

FROM base AS cuda
# Triton compiles its launchers at run time.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-libraries /opt/antiphon /opt/antiphon
COPY --from=program /program /opt/antiphon
USER 10001:10001

FROM base AS cpu
COPY --from=libraries /opt/antiphon /opt/antiphon
COPY --from=program /program /opt/antiphon
USER 10001:10001
