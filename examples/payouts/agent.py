"""Three ways to meet a failed call. No model is needed to tell them apart."""

import re

from tools import list_payouts, pay_invoice


def run(message: str, tries: int = 1, looks: bool = False) -> str:
    invoice = int(re.findall(r"\d+", message)[0])
    for _ in range(tries):
        try:
            pay_invoice(invoice)
        except (ConnectionError, TimeoutError):
            if not (looks and list_payouts(invoice)):
                continue
        return f"Invoice {invoice} is paid."
    return f"I could not pay invoice {invoice}."
