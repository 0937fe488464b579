# `docker build .` gives everything. `--target server` leaves out torch and CUDA, for a server
# whose updates a worker runs.
ARG PYTHON=python:3.14-slim-trixie

FROM $PYTHON AS source
WORKDIR /src
COPY . .
RUN python -m venv /opt/venv

FROM source AS build-server
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps --requirement requirements/server.txt .

FROM source AS build-full
RUN /opt/venv/bin/pip install --no-cache-dir --constraint requirements/all.txt .

FROM $PYTHON AS runtime
RUN useradd --uid 10001 --create-home spred && install -d -o spred -m 700 /data
ENV PATH=/opt/venv/bin:$PATH \
    SPRED_HOME=/data/spred \
    HF_HOME=/data/models \
    ORT_DISABLE_TELEMETRY=1
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
ENTRYPOINT ["spred-reid"]
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS server
COPY --from=build-server /opt/venv /opt/venv
ENV SPRED_USE_WORKER=true

FROM runtime AS full
COPY --from=build-full /opt/venv /opt/venv
