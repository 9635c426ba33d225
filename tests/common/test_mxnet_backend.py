import os
import signal


def test_a_forked_worker_does_not_inherit_a_handler_for_sigterm(mx):
    before = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        if not (child := os.fork()):
            os._exit(0 if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL else 1)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert os.waitpid(child, 0)[1] == 0
