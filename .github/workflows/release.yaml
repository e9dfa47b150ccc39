# A tag such as v0.2.0 publishes the image, for x86-64 and ARM64, and then the chart.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

env:
  REGISTRY: ghcr.io

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      # A test keeps the chart's version equal to this one.
      - name: The tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
      - run: .ci/run

  image:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    permissions: {contents: read, packages: write}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build
        run: >-
          docker build --file deploy/image/Dockerfile --tag ci-bot
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Review the demo's fleet in it, without a network
        run: docker run --rm --network none --interactive ci-bot sh -s < deploy/image/try.sh
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker tag ci-bot "$image"
          docker push "$image"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Join the images under one tag, and push the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="$REGISTRY/${GITHUB_REPOSITORY,,}"
          tagged="$image:${GITHUB_REF_NAME#v}"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx imagetools create --tag "$tagged" "$tagged-amd64" "$tagged-arm64"
          deploy/release-chart.sh "$image" "$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
