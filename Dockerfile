FROM python:3.12-slim AS build
# For example: --build-arg EXTRAS="[s3]"
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY migrations migrations
RUN python -m venv /opt/crowdrec \
    && /opt/crowdrec/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM python:3.12-slim
RUN useradd --system --uid 10001 --create-home crowdrec \
    && install -d -o crowdrec -g crowdrec -m 700 /data /var/cache/crowdrec
COPY --from=build /opt/crowdrec /opt/crowdrec
ENV PATH=/opt/crowdrec/bin:$PATH \
    CROWDREC_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/var/cache/crowdrec
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["crowdrec"]
CMD ["serve", "--host", "0.0.0.0"]
