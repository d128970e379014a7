"""How the emulator stops a kernel."""

from tilefuzz.ir.outcomes import Fault, Verdict


class KernelError(Exception):
    """The kernel is faulty, or is beyond the emulator."""

    def __init__(self, verdict: Verdict, message: str, *instructions: str) -> None:
        super().__init__(message)
        self.fault = Fault(verdict, message, "\n".join(" ".join(text.split()) for text in instructions))


class DeadlockError(KernelError):
    """No thread can go on."""

    def __init__(self, message: str, *instructions: str) -> None:
        super().__init__(Verdict.TIMEOUT, message, *instructions)


class UndefinedUseError(KernelError):
    """An undefined value would steer a thread."""

    def __init__(self, use: str, thread: str, instruction: str) -> None:
        message = f"{use} depends on an undefined value, in {thread}"
        super().__init__(Verdict.UNINITIALIZED_READ, message, instruction)


def unsupported(what: str, *instructions: str) -> KernelError:
    return KernelError(Verdict.UNSUPPORTED, f"the emulator does not support {what}", *instructions)
