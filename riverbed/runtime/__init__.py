"""Value tracking inside the app's own interpreter: Python 3.9, the standard library only.

`loading` rewrites the app's code so that it calls the hooks in `flow`, which carry taint from
operands to results. `models` replaces the native functions through which data enters or leaves,
and `exits` decides whether it may. None of this package is itself rewritten, so each function
here answers for the taint of what it returns.

Every start pays for what is imported here: hence no `typing`, and no `os`.
"""
