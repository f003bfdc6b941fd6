def pytest_addoption(parser):
    parser.addoption("--max-temp", type=int, default=70, help="the hottest inlet allowed, in C")
