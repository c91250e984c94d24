# A server for your Mesos master. Tasks run as the user that mesos-settings.yaml names.
#   MESOS_MASTER=HOST:5050 docker compose -f docker/compose.mesos.yaml up --build
name: offerkit-mesos
services:
  offerkit:
    build: {context: .., dockerfile: docker/Dockerfile}
    image: offerkit:0.1.0
    command:
      - serve
      - --backend=mesos
      - --master=${MESOS_MASTER:?set MESOS_MASTER to HOST:PORT or a zk:// address}
      - --config=/etc/offerkit/settings.yaml
      - --listen=0.0.0.0:9080
    environment: [OFFERKIT_TOKEN, OFFERKIT_MESOS_SECRET]
    ports: ["127.0.0.1:9080:9080"]
    volumes:
      - state:/var/lib/offerkit # It holds the framework's id, so keep it.
      - ./mesos-settings.yaml:/etc/offerkit/settings.yaml:ro
    restart: unless-stopped
volumes:
  state:
