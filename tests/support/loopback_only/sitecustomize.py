"""On PYTHONPATH, this blocks and logs every connection to a host other than loopback."""

import os
import sys


def _refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", "localhost", "::1"):
        with open(os.environ["OTHER_HOSTS_LOG"], "a") as log:  # noqa: PTH123
            print(event, host, *sys.orig_argv, file=log)
        raise OSError(f"{host} is not this machine")


sys.addaudithook(_refuse_other_hosts)
