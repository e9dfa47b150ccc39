"""What lives outside the repository: git, OCI, Helm repositories, remote bases."""
