def test_rows_that_a_build_connected_are_still_connected_in_a_lease(repo):
    source = """
        STATE = {"customers": {}, "orders": [], "by_number": {}}

        def seed():
            customer = STATE["customers"]["ada"] = {"credit": 10, "orders": []}
            order = {"id": 1, "paid": False, "parties": ({"payer": customer},)}
            customer["orders"].append(order)
            STATE["orders"].append(order)
            STATE["by_number"]["n1"] = order

        def pay():
            order = STATE["by_number"]["n1"]
            order["paid"] = True
            order["parties"][0]["payer"]["credit"] -= 3
    """
    repo.write("shop.py", source)
    world = {"kind": "in_process", "entry": "shop:STATE", "build": [{"entry": "shop:seed"}]}
    repo.contract(worlds={"shop": world}, tools={"pay": "shop:pay"})
    with repo.project() as project, project.lease() as world:
        world.call("pay")
        (customer,) = world.state("customers")
        assert (customer["credit"], customer["orders"][0]["paid"], world.state("orders")[0]["paid"]) == (7, True, True)
