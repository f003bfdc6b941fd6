pytest_plugins = ["tutti_qual.fixtures.plugin"]
