"""`--in-region`: `client` ships a `bundle` to a runner (a CodeBuild project), where `host` carries out the run."""
