world_version: 1
base_url_env: SHOP_URL
resources:
  orders:
    path: /orders
    id_field: order_id
    routes: [get, list, update, delete]
    filters: [status, cents, note]
    seed:
      - {order_id: A-17, cents: 4000, status: paid, customer_id: C1, email: ann@a.test}
      - {order_id: A-18, cents: 250, status: open, customer_id: C2, email: bo@a.test}
  refunds:
    path: /refunds
    id_format: "R%02d"
    routes: [create, list, get]
    idempotency: {header: Idempotency-Key, field: idempotency_key}
  notes:
    path: /orders/{order_id}/notes
    routes: [create, list, get, update]
    schema:
      type: object
      required: [text]
      properties: {text: {type: string}}
      additionalProperties: false
  messages: {path: /v1/messages, routes: [create]}
