openapi: 3.0.3
info: {title: Corner Shop, version: "1"}
security: [{key: []}]
paths:
  /orders:
    get:
      parameters:
        - {name: status, in: query}
        - {name: limit, in: query}
      responses:
        200:
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Order"}}
    post:
      parameters: [{$ref: "#/components/parameters/Key"}]
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
    delete: {}
  /orders/{id}:
    get: {}
    patch: {}
  /orders/{id}/notes:
    post:
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Note"}
  /me:
    get:
      responses:
        200:
          content:
            application/json:
              schema: {type: object, properties: {name: {type: string}}}
  /Reports:
    get: {}
components:
  parameters:
    Key: {name: Idempotency-Key, in: header}
  schemas:
    Order:
      allOf:
        - type: object
          required: [id, placed]
          properties:
            id: {type: integer, readOnly: true}
            placed: {type: string, readOnly: true, example: 2027-01-01}
        - required: [cents]
          properties:
            cents: {type: integer, minimum: 0, exclusiveMinimum: true}
            status: {type: string, enum: [open, paid], nullable: true}
    Note:
      type: object
      properties:
        author: {$ref: "http://127.0.0.1:1/people.yaml#/Person"}
        replies: {type: array, items: {$ref: "#/components/schemas/Note"}}
