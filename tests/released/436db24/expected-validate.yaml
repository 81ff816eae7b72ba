'436db24/config.yaml: ok

  436db24/cluster.yaml: ElasticQuota research/quota: ok

  436db24/cluster.yaml: ElasticQuota serving/quota: ok

  '
