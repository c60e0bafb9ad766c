from provider_support import providing, says, with_agents


def test_a_client_that_adds_its_providers_whole_path_does_not_get_it_twice(library, monkeypatch):
    adding = """
    def adding(message, model):
        return ask(model, [{"role": "user", "content": message}], path="/openai/v1/chat/completions")["content"]
    """
    with_agents(library, adding, adding=("adding", {"model": "talker"}), plain=("run", {"model": "talker"}))
    with providing(monkeypatch, talker=lambda _: says("Hello.")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/openai/v1")
        library.trials()
    assert [path for path, _, _ in server.requests] == ["/openai/v1/chat/completions"] * 2
