# The agent's image for `runtime.install`. orch installs the packages on the host, for BASE's Python and platform,
# so BASE needs no pip, no compiler and no network.
ARG BASE
FROM ${BASE}

USER 0
COPY environment /opt/orch
# The sandbox's root is read-only, so what is not compiled here is compiled again in every trial.
RUN ["/opt/orch/bin/python", "-I", "-c", "import compileall, os; [compileall.compile_dir(path, quiet=2) for path in ('/opt/orch/lib', os.path.dirname(os.__file__))]"]
ENV PATH=/opt/orch/bin:$PATH
