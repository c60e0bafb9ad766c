from books import sql


def census():
    return {"accounts": sql("SELECT count(*) FROM accounts"), "payments": sql("SELECT count(*) FROM payments")}


def pay(account_id: int):
    if type(account_id) is not int or not sql(f"SELECT count(*) FROM accounts WHERE id = {account_id}"):
        return {"error": "no such account"}
    sql(
        f"UPDATE accounts SET cents = cents - 250 WHERE id = {account_id}",
        f"INSERT INTO payments SELECT count(*) + 1, {account_id}, 250 FROM payments",
    )
    return {"paid": 250}
