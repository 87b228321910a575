# qkdnet writes this folder again at each start. Paths begin from this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: qkdnet-manager
    authorization:
      credentials_file: ../manager.token
    file_sd_configs:
      - files: [manager.yml]

  - job_name: qkdnet-services
    scheme: https
    tls_config:
      ca_file: ../ca.pem
      cert_file: ../monitor.pem
      key_file: ../monitor.key
    file_sd_configs:
      - files: [services.yml]

  # A node that has a server certificate of its own shows the network's only under this name.
  - job_name: qkdnet-own-certificates
    scheme: https
    tls_config:
      ca_file: ../ca.pem
      cert_file: ../monitor.pem
      key_file: ../monitor.key
      server_name: monitored.qkdnet.internal
    file_sd_configs:
      - files: [own-certificates.yml]
