"""Which of two parties holds more in each of n accounts, and the larger balances in order.

hushkit mage plan richer.py:richer --arg n=1000 --memory 64MiB -o richer.plan
"""

from hushkit import mage


@mage.program
def richer(n: int) -> None:
    a = mage.input("a", mage.GARBLER, mage.uint(32), shape=n)
    b = mage.input("b", mage.EVALUATOR, mage.uint(32), shape=n)
    mage.output("richer", a >= b)
    mage.output("top", mage.sort(mage.where(a >= b, a, b)))
