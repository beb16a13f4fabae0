# Any image with Python 3.15 or later and its venv module will do.
ARG BASE_IMAGE=python:3.15-slim
FROM ${BASE_IMAGE}

ENV PATH=/opt/corepin/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /usr/src/corepin

# Bytecode is compiled here because the agent's root file system is read-only.
COPY requirements.txt ./
RUN python3 -m venv /opt/corepin && pip install --no-cache-dir --compile --no-deps --requirement requirements.txt

COPY pyproject.toml README.md ./
COPY operator operator
RUN pip install --no-cache-dir --compile --no-deps . && pip check
# Official Python images come without the standard library's bytecode, and importing writes what is needed.
RUN python3 -c "import corepin.agent.main, corepin.scheduler.main"

WORKDIR /
ENTRYPOINT ["corepin"]
