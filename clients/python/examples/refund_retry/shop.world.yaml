world_version: 1
base_url_env: SHOP_URL
resources:
  orders:
    path: /orders
    id_field: order_id
    routes: [get]
    seed: [{order_id: A-17, cents: 4000}]
  refunds:
    path: /orders/{order_id}/refunds
    routes: [create]
    idempotency: {header: Idempotency-Key, field: idempotency_key}
