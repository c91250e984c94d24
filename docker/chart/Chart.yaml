apiVersion: v2
name: offerkit
description: A scheduler for batch and GPU work, with queues and gangs
type: application
version: 0.1.0
appVersion: 0.1.0
