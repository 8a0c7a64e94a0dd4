# One image for the AP, device hosts and the relay. Its context is the root of the repository.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm
FROM ${PYTHON_IMAGE}

# All settings that can come first do so, as without BuildKit each step takes longer once the image is large.
ENTRYPOINT ["airloom"]
CMD ["--help"]
# Bytecode and compiled kernels go to a cache when first needed, and not into the image.
# As for local processes, gRPC is quiet, and freed frames stay in the heap.
ENV PATH=/usr/local/lib/airloom/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    PYTHONPYCACHEPREFIX=/var/tmp/airloom/bytecode \
    NUMBA_CACHE_DIR=/var/tmp/airloom/numba \
    XDG_CACHE_HOME=/var/tmp/airloom \
    GRPC_VERBOSITY=NONE \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    MALLOC_TRIM_THRESHOLD_=67108864
ARG INSTALL="pip install --no-cache-dir --no-compile --disable-pip-version-check --quiet" PACKAGES=""

# The dependencies have a layer of their own. Ray is left out: no node imports it.
COPY pyproject.toml constraints.txt /usr/src/airloom/
RUN cd /usr/src/airloom \
 && python3 -m venv /usr/local/lib/airloom \
 && python3 -c 'import tomllib; \
needs = tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]; \
print(*(need for need in needs if not need.startswith("ray")), sep="\n")' > requirements.txt \
 && $INSTALL --constraint constraints.txt --requirement requirements.txt $PACKAGES \
 && rm -r /var/tmp/airloom

COPY . /usr/src/airloom/
RUN $INSTALL --no-deps /usr/src/airloom \
 && cp /usr/src/airloom/deploy/*.py /usr/local/lib/airloom/ \
 && chmod 644 /usr/local/lib/airloom/*.py \
 && mkdir --parents --mode=1777 /run/airloom/scratch \
 && rm -r /var/tmp/airloom

USER 65534:65534
