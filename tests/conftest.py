def pytest_addoption(parser):
    parser.addoption(
        "--update-golden",
        action="store_true",
        help="rewrite golden/*/*/expected from what ampfix does now; read the git diff afterwards",
    )
