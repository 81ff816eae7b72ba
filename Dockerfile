# Any glibc image with Python 3.14 and its venv module.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS build
# For a package mirror. Neither reaches the final image.
ARG PIP_INDEX_URL
ARG PIP_CERT
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY constraints.txt pyproject.toml README.md ./
COPY scheduler scheduler
# pip and the build backend live in a venv of their own, which is left behind.
# The bytecode is never checked against its source, since nothing can change either.
RUN python3 -m venv /tools \
    && /tools/bin/pip install --constraint constraints.txt hatchling \
    && /tools/bin/pip wheel --no-build-isolation --no-deps --wheel-dir /wheels . \
    && python3 -m venv --without-pip /opt/berth \
    && /tools/bin/pip --python /opt/berth/bin/python install --no-compile --constraint constraints.txt /wheels/*.whl \
    && find /opt/berth -type d -path '*/numpy/*' -name tests -prune -exec rm -r {} + \
    && /opt/berth/bin/python -m compileall -q -j0 --invalidation-mode unchecked-hash /opt/berth/lib

FROM ${BASE}
# The official images ship the standard library without bytecode, and a read-only root cannot cache any.
RUN python3 -m compileall -q -j0 -x '/(tests?|idlelib|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/berth /opt/berth
# Berth does no linear algebra, so a BLAS thread for each of the node's cores would only cost memory.
ENV PATH=/opt/berth/bin:/usr/local/bin:/usr/bin:/bin OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 10251
ENTRYPOINT ["berth"]
CMD ["run", "--bind-address=0.0.0.0", "--metrics-secure"]
