"""What the bundled program runs."""

import os
import sys

from ctxd.cli import main

# ctxd starts itself as `sys.executable -P -m ctxd`, and here that executable is this program.
if sys.argv[1:4] == ["-P", "-m", "ctxd"]:
    del sys.argv[1:4]

# The agents and browsers that ctxd starts must load the system's libraries, not the bundle's.
if sys.platform == "linux":
    os.environ.pop("LD_LIBRARY_PATH", None)
    if libraries := os.environ.pop("LD_LIBRARY_PATH_ORIG", ""):
        os.environ["LD_LIBRARY_PATH"] = libraries
os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

if sys.argv[1:2] == ["serve"]:
    import ssl

    # The bundled OpenSSL looks for the public roots where the machine that built it kept them.
    if not ssl.get_default_verify_paths().cafile:
        import certifi

        os.environ.setdefault("SSL_CERT_FILE", certifi.where())

main()
