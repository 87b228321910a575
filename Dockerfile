ARG RUST_IMAGE=rust:1-bookworm
ARG PYTHON_IMAGE=python:3.13-slim-bookworm

FROM ${RUST_IMAGE} AS build
RUN python3 -c "import ensurepip" 2> /dev/null \
    || (apt-get update && apt-get install -y --no-install-recommends python3-venv)
WORKDIR /src
COPY locks/build.txt locks/
RUN python3 -m venv /tools \
    && /tools/bin/pip install --no-cache-dir --require-hashes -r locks/build.txt
ENV PATH=/tools/bin:$PATH
# The compiled parts come first, so that a change to the Python code does not rebuild them.
COPY kernel kernel
RUN python kernel/build_hook.py
COPY . .
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /wheel .

FROM ${PYTHON_IMAGE}
COPY locks/runtime.txt /tmp/
RUN python3 -m venv /opt/qkdnet \
    && /opt/qkdnet/bin/pip install --no-cache-dir --require-hashes -r /tmp/runtime.txt
ENV PATH=/opt/qkdnet/bin:$PATH PYTHONUNBUFFERED=1 MPLCONFIGDIR=/tmp/matplotlib
# services/qkdnet_service/heap.py says why.
ENV GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0
COPY --from=build /wheel /tmp/wheel
# A new volume takes the owner of the folder that it is mounted on.
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl \
    && install -d -o 10001 -g 10001 -m 700 /service
# The wheels of plug-ins, if there are any. COPY needs one file that is always there.
COPY LICENSE plugins/*.whl /tmp/plugins/
RUN find /tmp/plugins -name '*.whl' -exec pip install --no-cache-dir {} +
USER 10001:10001
CMD ["qkdnet", "--help"]
