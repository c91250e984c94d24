# The demo: a server on the fake backend, whose log has the dashboard's link.
#   docker compose -f docker/compose.yaml up --build
#   docker compose -f docker/compose.yaml exec offerkit offerkit submit /usr/share/offerkit/workload.yaml
name: offerkit-demo
services:
  offerkit:
    build: {context: .., dockerfile: docker/Dockerfile}
    image: offerkit:0.1.0
    command: [serve, --backend=fake, --cluster=/usr/share/offerkit/cluster.yaml, --listen=0.0.0.0:9080]
    ports: ["127.0.0.1:9080:9080"]
    volumes: ["state:/var/lib/offerkit"]
volumes:
  state:
